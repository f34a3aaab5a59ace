"""In no installed app, so no message may have a worker import it."""

open("imported", "w").close()
