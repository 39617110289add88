"""Starting and stopping servers, and talking to them."""
