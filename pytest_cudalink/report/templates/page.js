const filter = document.getElementById("filter");
const notable = document.getElementById("notable");
const dialog = document.querySelector("dialog");
const rows = [...document.querySelectorAll("tbody tr")];

function applyFilter() {
  const wanted = filter.value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const text = `${row.cells[0].textContent} ${row.dataset.words}`.toLowerCase();
    const matches = wanted.every((word) => text.includes(word));
    row.hidden = !matches || (notable.checked && !("notable" in row.dataset));
  }
  const shown = rows.filter((row) => !row.hidden).length;
  document.getElementById("shown").value = `${shown} of ${rows.length} rows`;
}

filter.addEventListener("input", applyFilter);
notable.addEventListener("input", applyFilter);
applyFilter();

document.querySelector("tbody").addEventListener("click", (event) => {
  const details = event.target.closest("td")?.querySelector("template");
  if (details) {
    document.getElementById("cell").replaceChildren(details.content.cloneNode(true));
    dialog.showModal();
    dialog.scrollTop = 0;
  }
});
