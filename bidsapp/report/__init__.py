"""Written derivatives in; HTML, figures and methods text out."""
