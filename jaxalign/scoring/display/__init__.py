"""Results as text, HTML and figures. A `Result` shows itself with these, and the report draws with them too."""
