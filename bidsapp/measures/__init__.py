"""Arrays in, arrays out. Voxel series have the shape (voxels, volumes); NaN means no value."""
