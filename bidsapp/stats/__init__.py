"""Group differences in voxels, vertices, edges and demographics. Arrays in, arrays out."""
