"""Linear Gaussian nodes: least squares on moments, with a conjugate prior as more moments."""
