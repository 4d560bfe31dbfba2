"""`seat improve`: from flags to a registered search, which the agents' launcher then works on."""
