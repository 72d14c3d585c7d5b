"""MRI physics. Import its modules by name: some need Keras, and others only NumPy."""
