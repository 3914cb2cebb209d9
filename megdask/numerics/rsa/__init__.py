"""RDMs, their comparison and the Mantel test. An RDM is its upper triangle, in the order of `pdist`."""
