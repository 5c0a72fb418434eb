"""The only code that knows how the phone is reached, and the two lockdown services that it polls."""
