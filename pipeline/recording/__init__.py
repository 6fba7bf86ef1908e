"""Video files: all that is in one comes out again, and a job that was cut short goes on where it stopped."""
