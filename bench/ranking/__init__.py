"""What priorities, tenants, limits and schedules achieve, and what they cost."""
