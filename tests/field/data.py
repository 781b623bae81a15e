"""Made-up data and settings for projects.toml. `data.py NAME` fills the current folder."""

import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np

numbers = np.random.default_rng(0)
choices = random.Random(0)


def molecules():
    """Chains of drug-like fragments, as SMILES, each with a number to predict."""
    links = ["C", "CC", "C(C)", "C(=O)N", "C(O)", "CO", "CN(C)"]
    links += ["c1ccc(cc1)", "c1ccc(nc1)", "C1CCN(CC1)", "S(=O)(=O)N"]
    ends = ["C", "F", "Cl", "C(F)(F)F", "C#N", "C(=O)O", "c1ccccc1"]
    rows = ["smiles,value"]
    for _ in range(2000):
        chain = choices.choices(links, k=choices.randint(5, 10))
        smiles = f"C{''.join(chain)}C{choices.choice(ends)}"
        rows.append(f"{smiles},{smiles.count('N') - smiles.count('O') + choices.random():.3f}")
    Path("molecules.csv").write_text("\n".join(rows) + "\n")


def crystals():
    """Shaken copper cells, with energies and forces from a simple potential."""
    from ase.build import bulk
    from ase.calculators.emt import EMT
    from ase.io import write

    for name, count in ("train", 480), ("valid", 8):
        cells = []
        for _ in range(count):
            cell = bulk("Cu", cubic=True).repeat((2, 2, 1))
            cell.rattle(0.08, rng=numbers)
            cell.info["REF_energy"] = EMT().get_potential_energy(cell)
            cell.arrays["REF_forces"] = EMT().get_forces(cell)
            cells.append(cell)
        write(f"{name}.xyz", cells)


SIMULATION = """<simulation verbosity="medium">
  <output prefix="run">
    <properties stride="100" filename="out">[step, time, conserved, temperature]</properties>
    <checkpoint stride="{stride}"/>
  </output>
  <total_steps>301</total_steps>
  <prng><seed>1</seed></prng>
  <ffdirect name="well">
    <pes>harmonic</pes>
    <parameters>{{k1: 0.1}}</parameters>
  </ffdirect>
  <system>
    <initialize nbeads="16">
      <file mode="xyz">{start}</file>
      <velocities mode="thermal" units="kelvin">300</velocities>
    </initialize>
    <forces><force forcefield="well"/></forces>
    <motion mode="dynamics">
      <dynamics mode="nvt">
        <timestep units="femtosecond">0.25</timestep>
        <thermostat mode="pile_l"><tau units="femtosecond">100</tau></thermostat>
      </dynamics>
    </motion>
    <ensemble><temperature units="kelvin">300</temperature></ensemble>
  </system>
</simulation>
"""


def atoms():
    """Hydrogen atoms in a well, and two simulations that differ in one stride."""
    positions = numbers.normal(0, 0.1, (384, 3))
    cell = "# CELL(abcABC): 30 30 30 90 90 90 positions{atomic_unit} cell{atomic_unit}"
    lines = [str(len(positions)), cell, *(f"H {x:.5f} {y:.5f} {z:.5f}" for x, y, z in positions)]
    start = Path("start.xyz").absolute()
    start.write_text("\n".join(lines) + "\n")
    for name, stride in ("a", 10), ("b", 300):
        Path(f"input-{name}.xml").write_text(SIMULATION.format(stride=stride, start=start))


def questions():
    """Sums to ask a language model, and a task that names them."""
    pairs = numbers.integers(1, 99, (300, 2)).tolist()
    rows = [json.dumps({"question": f"What is {a} + {b}?", "answer": str(a + b)}) for a, b in pairs]
    path = Path("sums.jsonl").absolute()
    path.write_text("\n".join(rows) + "\n")
    task = {
        "task": "sums",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(path)}},
        "test_split": "test",
        "output_type": "generate_until",
        "doc_to_text": "question",
        "doc_to_target": "answer",
        "generation_kwargs": {"until": ["\n"]},
        "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
    }
    Path("sums.yaml").write_text(json.dumps(task))


def blotted_picture(width, height):
    from PIL import Image

    blots = Image.fromarray(numbers.integers(0, 256, (12, 16, 3), dtype=np.uint8))
    return blots.resize((width, height), Image.Resampling.BICUBIC)


def photos():
    """One set of pictures, as JPEG files and as bitmaps that need no decoding."""
    Path("jpeg").mkdir()
    Path("bitmap").mkdir()
    for index in range(200):
        picture = blotted_picture(640, 480)
        picture.save(f"jpeg/{index:04}.jpg", quality=90)
        picture.save(f"bitmap/{index:04}.bmp")


def episodes():
    """A robot's camera, joints and actions."""
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    joints = {"dtype": "float32", "shape": (6,), "names": None}
    camera = {"dtype": "image", "shape": (96, 96, 3), "names": ["height", "width", "channels"]}
    features = {"observation.images.top": camera, "observation.state": joints, "action": joints}
    dataset = LeRobotDataset.create("made/up", 10, features, root="robot", use_videos=False)
    for _ in range(8):
        for _ in range(100):
            state, action = numbers.normal(size=(2, 6)).astype(np.float32)
            picture = np.asarray(blotted_picture(96, 96))
            frame = {"observation.images.top": picture, "observation.state": state}
            dataset.add_frame({**frame, "action": action, "task": "reach"})
        dataset.save_episode()
    dataset.finalize()


def cubes():
    """Small microscope volumes in two channels, half of them with a bright cell."""
    import tifffile

    folders = []
    for kind in "cell", "no_cell":
        folder = Path(kind).absolute()
        folder.mkdir()
        for index in range(48):
            for channel in 0, 1:
                cube = numbers.integers(100, 400, (20, 50, 50), dtype=np.uint16)
                if kind == "cell" and channel == 0:
                    cube[8:12, 20:30, 20:30] += 1000
                tifffile.imwrite(folder / f"pCellz{index + 10}y100x100Ch{channel}.tif", cube)
        channels = {"signal_channel": 0, "bg_channel": 1}
        folders.append({"cube_dir": str(folder), "cell_def": "", "type": kind, **channels})
    Path("cubes.yaml").write_text(json.dumps({"data": folders}))
    # Never read. Without a file to name, the program downloads its published weights.
    Path("unused.h5").touch()


def sentences():
    """Sentences of made-up words with names in them, and spaCy's own settings for finding names."""
    import spacy
    from spacy.tokens import Doc, DocBin

    syllables = [consonant + vowel for consonant in "bdfgklmnprstv" for vowel in "aeiou"]
    lexicon = ["".join(choices.choices(syllables, k=choices.randint(1, 4))) for _ in range(3000)]
    vocabulary = spacy.blank("en").vocab
    for name, count in ("train", 2000), ("dev", 800):
        documents = DocBin()
        for _ in range(count):
            words = choices.choices(lexicon, k=choices.randint(15, 30))
            tags = ["O"] * len(words)
            for index in choices.sample(range(len(words)), 3):
                words[index] = words[index].title()
                tags[index] = "B-PERSON" if words[index][-1] in "aeo" else "B-PLACE"
            documents.add(Doc(vocabulary, words, ents=tags))
        documents.to_disk(f"{name}.spacy")
    subprocess.run(["spacy", "init", "config", "config.cfg", "--pipeline", "ner"], check=True)


GENERATORS = molecules, crystals, atoms, questions, photos, episodes, cubes, sentences

if __name__ == "__main__":
    {generator.__name__: generator for generator in GENERATORS}[sys.argv[1]]()
