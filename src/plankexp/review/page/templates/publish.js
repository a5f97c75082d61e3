// Writing the results, and what the review has left in the folder.

const FILE_NOTES = {
  "report.html": "The photos with outlines, the counts and the size spectrum",
  "totals.csv": "Each taxon in all photos together",
  "counts.csv": "A row for each photo and taxon",
  "concentrations.csv": "Animals per volume of water",
  "objects.csv": "A row for each counted animal, with its sizes",
  "others.csv": "The objects that are not counted",
  "spectrum.csv": "The normalised size spectrum",
  "images.csv": "The pixel size and volume of each photo",
  "instances.json": "The outlines as COCO masks",
  "polygons.json": "The outlines as COCO polygons",
  "ecotaxa.zip": "Ready to import into EcoTaxa",
};

const publishScreen = {
  parts: ["publish-screen"],
  selection: () => [],
  hint: () => "",
  load: loadResults,
  apply: loadResults,
  onKey: () => null,
};

async function loadResults() {
  const { files, ecotaxa, folder, crops, commands } = await ask("results");
  byId("ecotaxa").checked = ecotaxa;
  byId("files").replaceChildren();
  const order = Object.keys(FILE_NOTES);
  for (const name of files.sort((first, second) => order.indexOf(first) - order.indexOf(second))) {
    const [cell] = addRow(byId("files"), "td", ["", FILE_NOTES[name] ?? ""]);
    addElement(cell, "a", { textContent: name, href: addressOf(`/files/${name}`), target: "_blank" });
  }
  const caption = addElement(byId("files"), "caption", { className: "aside", textContent: `In ${folder}` });
  caption.hidden = !files.length;
  byId("learnt").replaceChildren();
  if (!commands.length)
    addElement(byId("learnt"), "p", {
      textContent: "Press Learn to save a model that has learnt your decisions.",
    });
  if (crops) {
    const textContent = `The folder ${crops} holds a crop of each validated object. Learn and the button above renew it.`;
    addElement(byId("learnt"), "p", { textContent });
  }
  for (const { purpose, command } of commands) {
    addElement(byId("learnt"), "p", { textContent: purpose });
    addElement(byId("learnt"), "pre", { textContent: command });
  }
}

function showPublishing({ is_published, tasks }) {
  byId("unpublished").hidden = is_published;
  byId("publish").disabled = Boolean(tasks.publish.progress);
  let text = "These files follow your decisions.";
  if (!is_published) text = "Your decisions are saved, but these files do not follow them yet.";
  byId("publish-state").textContent = tasks.publish.progress || text;
  byId("publish-notes").replaceChildren();
  for (const textContent of tasks.publish.result?.notes ?? [])
    addElement(byId("publish-notes"), "li", { textContent });
}

byId("publish").onclick = queued(async () => {
  await ask("publish", { ecotaxa: byId("ecotaxa").checked });
  await poll();
});
