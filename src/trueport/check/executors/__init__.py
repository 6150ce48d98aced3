"""An ATK executor plugin as the reference and, with no other kernel, as the kernel too."""
