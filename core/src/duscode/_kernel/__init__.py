"""The kernel's private parts. What plugins may use of them is named in `duscode.api`."""
