"""How a host reaches the virtual iPhone: usbmuxd, lockdown, the iOS 17 tunnel and the plain services."""
