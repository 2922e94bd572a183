"""Records as learning takes them: statistics that merge, from any number of parts."""
