"""What `perfowl doctor` checks, from usbmuxd to each source. It launches and kills nothing."""
