"""The bundled face restorer."""
