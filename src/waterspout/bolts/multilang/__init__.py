"""Components in any language, as child processes that speak Storm's multilang protocol."""
