"""What the dashboard's script asks of the gateway, under `/api/`. The script is in `static/`."""
