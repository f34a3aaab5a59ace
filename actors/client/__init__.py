"""The client actor, through which programs join a cluster."""
