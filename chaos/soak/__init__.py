"""Hours of recording on several virtual iPhones, under periodic faults."""
