"""Every feature, through the command line and through Python, beside its peers."""
