"""A record of what clients asked and were told, and a checker of the promises over it."""
