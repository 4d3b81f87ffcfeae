"""The bundled face detector: a dense network proposes faces, and a second one checks each."""
