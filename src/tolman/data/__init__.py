"""The row store, its selectors and its views."""
