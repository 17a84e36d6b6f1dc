"""Small C kernels, written on the spot."""

import yaml

VECTORS = [
    {"name": "a", "dtype": "f32", "shape": ["N"]},
    {"name": "c", "dtype": "f32", "shape": ["N"], "role": "out"},
]
DOUBLED = 'def reference(a):\n    return {"c": 2 * a}\n'
DOUBLE = "for (long i = 0; i < N; i++) c[i] = 2 * a[i];"


def write_kernel(parent, name, body=DOUBLE, *, text=None, reference=DOUBLED, **manifest):
    """By default `body` is that of `void name(float *a, float *c)`, which should double `a`."""
    folder = parent / name
    folder.mkdir(parents=True)
    keys = {"source": "kernel.c", "params": {"N": 1000}, "args": VECTORS, "work": "N", **manifest}
    source = keys["source"] if isinstance(keys["source"], str) else keys["source"][0]
    (folder / source).write_text(text or f"void {name}(float *a, float *c) {{ {body} }}\n")
    if reference:
        (folder / "reference.py").write_text(reference)
        keys["reference"] = "reference.py"
    (folder / "kernel.yaml").write_text(yaml.safe_dump(keys))
    return folder
