"""Array files of every format, matched to a table of stimuli. All is simulated."""

import h5netcdf
import h5py
import numpy as np
import pytest
import scipy.io

import jaxalign
from jaxalign import InputError
from jaxalign.datasets import response_buffer
from jaxalign.io.arrays import as_labels, open_file
from tests.datasets.own_data import COLUMNS, IDS, LINES, MIXED, PASSAGES, RESPONSES, TEXTS, write_table


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path)


def create_3(file, name, values, dimensions, **attributes):
    for dimension, size in zip(dimensions, values.shape, strict=True):
        if dimension not in file.dimensions:
            file.createDimension(dimension, size)
    variable = file.createVariable(name, "c" if values.dtype == "S1" else values.dtype, dimensions)
    variable[:] = values
    for key, value in attributes.items():
        setattr(variable, key, value)


def create_4(file, name, values, dimensions, **attributes):
    file.create_variable(name, dimensions, data=values, fillvalue=attributes.pop("_FillValue", None)).attrs.update(
        attributes
    )


VERSIONS = {3: (scipy.io.netcdf_file, create_3), 4: (h5netcdf.File, create_4)}


def hdf5(path):
    with h5py.File(path, "w") as file:
        file["study/bold"], file["study/id"] = RESPONSES[MIXED], IDS[MIXED].astype("S")
        file["unrelated/other"], file["unrelated/id"] = np.array([["a", "b"]] * 40, "S"), IDS.astype("S")


def attribute(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("bold", data=RESPONSES[MIXED]).attrs["id"] = MIXED + 1


def matlab_7_3(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        cells = [
            file.create_dataset(f"#refs#/{each}", data=[[ord(c)] for c in each], dtype="u2") for each in IDS[MIXED]
        ]
        file.create_dataset("id", data=[[cell.ref for cell in cells]], dtype=h5py.ref_dtype)
        file["bold"] = RESPONSES[MIXED].T
        file["id"].attrs["MATLAB_class"], file["bold"].attrs["MATLAB_class"] = np.bytes_("cell"), np.bytes_("double")


def netcdf(open_file, create):
    def write(path):
        with open_file(path, "w") as file:
            create(
                file, "bold", np.nan_to_num(RESPONSES[MIXED].T, nan=-999), ("voxel", "id"), _FillValue=np.float64(-999)
            )
            create(file, "id", (MIXED + 1).astype("i4"), ("id",))

    return write


FORMATS = {
    "in order.npy": lambda path: np.save(path, RESPONSES[LINES]),
    "turned.npy": lambda path: np.save(path, RESPONSES[LINES].T),
    "ids.npz": lambda path: np.savez(path, bold=RESPONSES[MIXED], id=IDS[MIXED]),
    "nested.h5": hdf5,
    "attribute.h5": attribute,
    "structs.mat": lambda path: scipy.io.savemat(
        path, {"bold": RESPONSES[MIXED], "stim": np.rec.fromarrays([MIXED + 1], names="id")}
    ),
    "4.nc": netcdf(*VERSIONS[4]),
    "3.nc": netcdf(*VERSIONS[3]),
    "5.mat": lambda path: scipy.io.savemat(path, {"s": {"bold": RESPONSES[MIXED], "id": IDS[MIXED].astype(object)}}),
    "7.mat": matlab_7_3,
}


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_benchmark(table, monkeypatch, name, on_disk):
    monkeypatch.setattr(response_buffer, "MOST_BYTES_IN_MEMORY", 0 if on_disk else 2**30)
    FORMATS[name](table.with_name(name))
    benchmark = jaxalign.load_benchmark(table, responses=table.with_name(name), **COLUMNS)
    assert benchmark.stimuli == TEXTS
    np.testing.assert_array_equal(np.asarray(benchmark.responses), RESPONSES)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"bold": RESPONSES[:-1]}, "does not fit the 40 rows"),
        ({"bold": RESPONSES[:-1], "id": IDS[:-1]}, "no row with the ID '040'"),
        ({"bold": np.ones((41, 6)), "id": np.arange(1, 42)}, "no line for the ID 41"),
        ({"bold": RESPONSES, "passage": PASSAGES}, "values repeat"),
        ({"bold": RESPONSES, "stimulus": IDS}, "in another order"),
        ({"bold": RESPONSES, "passage": PASSAGES[LINES], "stimulus": IDS}, "in another order"),
        ({"bold": RESPONSES, "id": np.arange(5)}, "named like the column"),
        ({"bold": RESPONSES[:, :0]}, "is empty"),
        ({"bold": RESPONSES, "more": RESPONSES}, "name one"),
        ({"bold": RESPONSES, "id": IDS.astype(object)}, "pickled"),
        ({"bold": RESPONSES * 1j}, "real numbers"),
    ],
)
def test_arrays_that_do_not_match_their_table(table, arrays, message):
    np.savez(file := table.with_name("y.npz"), **arrays)
    with pytest.raises(InputError, match=message):
        jaxalign.load_benchmark(table, responses=file, **COLUMNS)


def test_an_oversized_array_is_refused_unread(table):
    with h5py.File(file := table.with_name("y.h5"), "w") as out:
        out.create_dataset("bold", (40, 6_000_000), "f4", chunks=True)
    with pytest.raises(InputError, match="limit is 5,000,000"):
        jaxalign.load_benchmark(table, responses=file, **COLUMNS)


@pytest.mark.parametrize("version", VERSIONS)
def test_netcdf_is_decoded_by_its_conventions(tmp_path, version):
    open_netcdf, create = VERSIONS[version]
    stored = np.array([[-1, 2, 7], [4, -2, 6]], "i2")
    packing = {"scale_factor": np.float32(0.5), "add_offset": np.float32(10), "missing_value": np.array([7, -2], "i2")}
    with open_netcdf(tmp_path / "a.nc", "w") as file:
        create(file, "packed", stored, ("id", "voxel"), _FillValue=np.int16(-1), **packing)
        create(file, "unsigned", stored.astype("i1"), ("id", "voxel"), _Unsigned="true")
        create(file, "id", np.array(["Zoë".encode(), b"a"]).view("S1").reshape(2, 4), ("id", "letter"))
        create(file, "side", np.array(list("LRL"), "S1"), ("voxel",))
    variables = open_file(tmp_path / "a.nc").variables
    np.testing.assert_array_equal(variables["packed"][:], [[np.nan, 11, np.nan], [12, np.nan, 13]])
    assert variables["packed"][1, 2:].tolist() == [13] and variables["packed"][:].dtype == np.float32
    assert variables["unsigned"][:].tolist() == [[255, 2, 7], [4, 254, 6]]
    assert as_labels(variables["id"]).tolist() == ["Zoë", "a"] and variables["id"].dimensions == ("id",)
    assert as_labels(variables["side"]).tolist() == list("LRL")


def test_a_damaged_netcdf_file_is_named(tmp_path):
    (tmp_path / "a.nc").write_text("sentence,ifg")
    with pytest.raises(InputError, match=r"a\.nc cannot be read"):
        open_file(tmp_path / "a.nc")


def test_a_square_netcdf_array_is_turned_by_its_dimensions(table):
    square = np.arange(1600.0).reshape(40, 40)
    with h5netcdf.File(path := table.with_name("y.nc"), "w") as file:
        create_4(file, "bold", square[MIXED].T, ("voxel", "id"))
        create_4(file, "id", MIXED + 1, ("id",))
    np.testing.assert_array_equal(jaxalign.load_benchmark(table, responses=path, **COLUMNS).responses, square)
