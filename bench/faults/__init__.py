"""What one fault, or an awkward order, costs everybody else."""
