"""Still images, in and out, with their depth, alpha and metadata."""
