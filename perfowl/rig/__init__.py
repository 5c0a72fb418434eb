"""Several phones, unattended, on one host or many."""
