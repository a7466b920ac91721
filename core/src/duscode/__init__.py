"""The Duscode kernel. Plugins import `duscode.api`; this module stays empty so that `dus` starts quickly."""
