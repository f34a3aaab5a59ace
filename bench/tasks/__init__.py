"""The task layer against Celery, Dramatiq and Huey, and under kills."""
