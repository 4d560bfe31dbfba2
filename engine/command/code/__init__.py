"""A command plan's code: the pinned commit, the working trees around it, and a candidate's changes."""
