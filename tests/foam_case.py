"""A small real OpenFOAM run: laminar flow along a channel, past a square block."""

import os
import subprocess
from itertools import product

XS, YS = (0, 1, 1.5, 4), (0, 0.75, 1.25, 2)
CELL = 0.125
BLOCK = (XS[1:3], YS[1:3])


def _mesh():
    def corner(i, j, k):
        return i + 4 * j + 16 * k

    def face(first, second):
        return f"({corner(*first, 0)} {corner(*second, 0)} {corner(*second, 1)} {corner(*first, 1)})"

    blocks = []
    for i, j in product(range(3), repeat=2):
        if (i, j) != (1, 1):
            corners = [corner(i + a, j + b, k) for k in (0, 1) for a, b in ((0, 0), (1, 0), (1, 1), (0, 1))]
            cells = f"{round((XS[i + 1] - XS[i]) / CELL)} {round((YS[j + 1] - YS[j]) / CELL)} 1"
            blocks.append(f"hex ({' '.join(map(str, corners))}) ({cells}) simpleGrading (1 1 1)")
    ring = [(1, 1), (2, 1), (2, 2), (1, 2), (1, 1)]
    patches = {
        "inlet": [face((0, j), (0, j + 1)) for j in range(3)],
        "outlet": [face((3, j), (3, j + 1)) for j in range(3)],
        "walls": [face((i, j), (i + 1, j)) for i in range(3) for j in (0, 3)]
        + [face(ring[n], ring[n + 1]) for n in range(4)],
    }
    boundary = " ".join(f"{name} {{ type patch; faces ({' '.join(faces)}); }}" for name, faces in patches.items())
    vertices = " ".join(f"({x} {y} {z})" for z in (0, 0.1) for y in YS for x in XS)
    return (
        f"vertices ({vertices}); blocks ({' '.join(blocks)}); edges (); boundary ({boundary}); "
        "defaultPatch { name sides; type empty; }"
    )


_FILES = {
    "system/blockMeshDict": _mesh(),
    "system/controlDict": "application icoFoam; startFrom startTime; startTime 0; stopAt endTime; endTime 2; "
    "deltaT 0.025; writeControl timeStep; writeInterval 4; writeFormat ascii; writePrecision 8;",
    "system/decomposeParDict": "numberOfSubdomains 2; method simple; coeffs { n (2 1 1); }",
    "system/fvSchemes": "ddtSchemes { default Euler; } gradSchemes { default Gauss linear; } "
    "divSchemes { default Gauss linear; } laplacianSchemes { default Gauss linear orthogonal; } "
    "interpolationSchemes { default linear; } snGradSchemes { default orthogonal; }",
    "system/fvSolution": 'solvers { "p.*" { solver PCG; preconditioner DIC; tolerance 1e-8; relTol 0; } '
    "U { solver smoothSolver; smoother symGaussSeidel; tolerance 1e-8; relTol 0; } } "
    "PISO { nCorrectors 2; nNonOrthogonalCorrectors 0; }",
    "constant/transportProperties": "nu 0.02;",
    "0/U": "dimensions [0 1 -1 0 0 0 0]; internalField uniform (1 0 0); boundaryField { "
    "inlet { type fixedValue; value uniform (1 0 0); } outlet { type zeroGradient; } walls { type noSlip; } "
    "sides { type empty; } }",
    "0/p": "dimensions [0 2 -2 0 0 0 0]; internalField uniform 0; boundaryField { inlet { type zeroGradient; } "
    "outlet { type fixedValue; value uniform 0; } walls { type zeroGradient; } sides { type empty; } }",
}


def run_tool(case, *command):
    # Debian's build finds its own settings only through this variable.
    environment = {"WM_PROJECT_DIR": "/usr/share/openfoam"} | dict(os.environ)
    done = subprocess.run(command, cwd=case, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr


def run_case(case):
    for name, body in _FILES.items():
        kind = {"0/U": "volVectorField", "0/p": "volScalarField"}.get(name, "dictionary")
        path = case / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"FoamFile {{ version 2.0; format ascii; class {kind}; object {path.name}; }}\n{body}\n")
    run_tool(case, "blockMesh")
    run_tool(case, "icoFoam")
    return case
