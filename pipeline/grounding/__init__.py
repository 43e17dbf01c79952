"""From what a provider said about its sources to checked rows. Pure: no input or output happens here."""
