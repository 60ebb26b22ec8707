"""Workers behind one interface, whether in processes, threads or Ray actors, and the loop that they run."""
