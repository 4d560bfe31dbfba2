"""The launcher of agents: it gives each a seat, a clone and a sandbox, and keeps them at work."""
