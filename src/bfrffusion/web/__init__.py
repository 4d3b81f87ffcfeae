"""The web page of `bfrffusion serve`."""
