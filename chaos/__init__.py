"""The virtual iPhone and its faults. It shares no encoder or decoder with the recorder."""
