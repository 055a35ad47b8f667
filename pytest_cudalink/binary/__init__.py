"""Reading objects, archives, libraries and programs, and the device code inside them."""
