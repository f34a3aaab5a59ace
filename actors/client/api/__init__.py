"""What programs call: `Client`, `Queue`, `Topic` and `Message`, and their asyncio twins."""
