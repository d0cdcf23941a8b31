"""Latitudes and longitudes: which is which, and when they are measured on the globe."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from jobs import job, labels_of, on_rank_0, refused_at_once
from sources import annotate, save

from mpi_cluster import read_result
from mpi_cluster.errors import UserError
from mpi_cluster.points.angles import angles_among, latitude_place
from mpi_cluster.reporting.stored import input_rows
from mpi_cluster.storage.result import open_result

# 78 m apart, and twice that if the longitude is taken for the latitude.
EAST, NORTH = 10 + 0.0014 * np.arange(12), np.full(12, 60.0)
GLOBE = "--metric geographic --eps 100 --min-samples 3"


def write_csv(**columns):
    pd.DataFrame(columns).to_csv("in.csv", index=False)


@pytest.mark.parametrize(
    "names",
    [
        *("X,Y", "lon,lat", "pickupLng,pickupLat", "POINT_X,POINT_Y", "east,north", "x,gps_lat"),
        *("ra,dec", "RAJ2000,DEJ2000", "RA_ICRS,DE_ICRS", "RAdeg,DEdeg", "GLON,GLAT", "l,b"),
        *("ALPHA_J2000,DELTA_J2000", "ra [deg],dec [deg]", "y_lon,x_lat", "ra,other"),
    ],
)
def test_names_say_which_is_the_latitude(names):
    assert latitude_place(names.split(",")) == 1
    assert latitude_place(names.split(",")[::-1]) == 0


@pytest.mark.parametrize("names", ["a,b", "x1,x2", "column 0,column 1", "pmra,pmdec", "plate,de"])
def test_other_names_say_nothing(names):
    assert latitude_place(names.split(",")) is None


@pytest.mark.parametrize("names", ["x,y", "pm_ra,pm_dec", "ra_error,dec_error", "nov,dec", "l,b"])
def test_these_are_not_plainly_angles(names):
    assert angles_among(names.split(",")) is None


@pytest.mark.parametrize("columns", ["X Y", "Y X", "ra dec", "lon lat"])
def test_the_longitude_may_come_first(comm, shared_folder, columns):
    on_rank_0(comm, write_csv, X=EAST, Y=NORTH, ra=EAST, dec=NORTH, lon=EAST, lat=NORTH)
    line = f"in.csv --columns {columns} {GLOBE} --table t.geojson"
    assert labels_of(line, comm) == [0] * 12
    (place,) = json.loads(Path("t.geojson").read_text())["features"]
    np.testing.assert_allclose(place["geometry"]["coordinates"], [10.0077, 60], atol=1e-5)


def test_the_stored_config_repeats_a_swap(folder):
    write_csv(X=EAST, Y=NORTH)
    assert "Y is the latitude, and X the longitude" in job(f"in.csv {GLOBE} -o a.h5")
    Path("again.yaml").write_text(json.dumps(read_result("a.h5").config))
    assert labels_of("again.yaml") == [0] * 12


def test_what_the_file_states_counts_before_names(folder):
    save("in.nc", y=EAST, x=NORTH)
    annotate("in.nc", "y", units="degrees_east")
    annotate("in.nc", "x", standard_name="latitude", units="degrees")
    assert labels_of(f"in.nc --columns y x {GLOBE}") == [0] * 12
    assert "--metric geographic" in refused_at_once("in.nc --eps 1 -o a.h5")


def test_angles_in_radians_are_not_taken_for_degrees(folder):
    write_csv(ra_rad=np.radians(EAST), dec_rad=np.radians(NORTH))
    assert "the metric is haversine" in job("in.csv --columns ra_rad dec_rad -o a.h5")
    save("in.nc", ra=EAST / 15, dec=NORTH)
    annotate("in.nc", "ra", units="hourangle")
    assert "not both in degrees" in refused_at_once("in.nc --columns ra dec -o b.h5")


@pytest.mark.parametrize("crs", [None, "EPSG:4326+5773", "EPSG:4326", "OGC:CRS84"])
def test_in_geoparquet_x_is_the_longitude(folder, crs):
    geopandas = pytest.importorskip("geopandas")
    points = geopandas.points_from_xy(EAST, NORTH, crs=crs)
    geopandas.GeoDataFrame(geometry=points).to_parquet("in.parquet")
    assert labels_of(f"in.parquet {GLOBE}") == [0] * 12


def test_where_nothing_says_the_order_holds_and_is_stated(folder):
    write_csv(a=NORTH, b=EAST, lat=NORTH, lat2=NORTH)
    summary = job(f"in.csv --columns a b {GLOBE} -o a.h5")
    assert summary.startswith("1 cluster") and "latitude, so it is the first, a" in summary
    assert "both a latitude" in refused_at_once(f"in.csv --columns lat lat2 {GLOBE} -o b.h5")


def test_degrees_are_not_a_plane_unless_the_user_says_so(comm, shared_folder):
    rng = np.random.default_rng(0)
    lat, lon = rng.normal([[60, 60], [180, 0]], 0.01, (300, 2, 2)).transpose(1, 0, 2).reshape(2, -1)
    on_rank_0(comm, write_csv, lon=(lon + 180) % 360 - 180, lat=lat, depth=lat)
    assert max(labels_of("in.csv", comm)) == 1  # the date line does not cut one
    assert read_result("result.h5").method["metric"] == "geographic"
    assert max(labels_of("in.csv --eps 0.1 --min-samples 3 --metric euclidean", comm)) == 2
    for keys in ["--eps 0.1", "--columns lat lon depth", "'input.scale=[1, 2]'"]:
        with pytest.raises(UserError, match=r"--metric geographic.*--metric euclidean"):
            labels_of(f"in.csv {keys}", comm)


def test_an_unknown_place_is_left_out_as_advised(folder):
    write_csv(LAT=np.r_[NORTH, 91], LON=np.r_[EAST, 181])
    with pytest.raises(UserError, match="--where 'LAT <= 90'"):
        labels_of(f"in.csv {GLOBE}")
    assert labels_of(f"in.csv {GLOBE} --where 'LAT <= 90'") == [0] * 12 + [-2]


def test_a_scale_makes_degrees(comm, shared_folder):
    east = (EAST + 169.995 + 180) % 360 - 180  # across the date line
    on_rank_0(comm, write_csv, lonE7=(east * 1e7).round(), latE6=NORTH * 1e6)
    keys = "'input.scale=[1e-7, 1e-6]' 'output.statistics={lonE7: [mean]}'"
    assert labels_of(f"in.csv --columns lonE7 latE6 {GLOBE} {keys}", comm) == [0] * 12
    with open_result("result.h5") as result:
        assert result.config["input"]["scale"] == [1e-6, 1e-7]
        np.testing.assert_allclose(result.clusters.centroid[:], [[60, -179.9973]], atol=1e-5)
        np.testing.assert_allclose(result.statistics["lonE7_mean"][:], [-179.9973], atol=1e-5)
        np.testing.assert_allclose(input_rows(result).points(slice(0, 12)), np.c_[NORTH, east])
