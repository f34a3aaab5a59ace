"""What `consume` needs between the calls that it makes."""
