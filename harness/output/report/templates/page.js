const value = (id) => document.getElementById(id).value;
const fits = (element, key) => !value(key) || element.dataset[key] === value(key);

function filter() {
  for (const cell of document.querySelectorAll("#grid [data-subject]")) {
    cell.hidden = !fits(cell, "subject") || !fits(cell, "interpreter");
  }
  const isWanted = (cell) => !cell.hidden && (!value("show") || value("show").split(" ").includes(cell.className));
  const rows = [...document.querySelectorAll("#grid tbody tr")];
  for (const row of rows) {
    const isNamed = row.dataset.name.toLowerCase().includes(value("name").trim().toLowerCase());
    row.hidden = !(isNamed && fits(row, "family") && [...row.querySelectorAll("td")].some(isWanted));
  }
  document.getElementById("empty").hidden = rows.some((row) => !row.hidden);
}

document.getElementById("filters").addEventListener("input", filter);
document.getElementById("filters").addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("keydown", (event) => event.key === "Escape" && (location.hash = "-"));
// A browser may put back what was chosen before a reload.
window.addEventListener("pageshow", filter);
