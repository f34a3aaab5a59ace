"""What programs call: `Client`, `Queue` and `Message`, their asyncio twins, and argument checks."""
