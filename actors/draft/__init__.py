"""Copy-on-write views of a workspace, in which agents' commands run."""
