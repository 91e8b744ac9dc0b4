"""Which data to collect: a table of purchases with their forecasts, the choice among them, and its page."""
