// Hides what lacks one of the typed words. The page is whole without this script.
const filter = document.getElementById("filter");
const named = [...document.querySelectorAll("[data-names]")];
const folds = [...document.querySelectorAll("details")].map((fold) => [fold, fold.open]);
const MOST_UNFOLDED = 12;

filter.hidden = named.length === 0;
filter.addEventListener("input", () => {
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const element of named) {
    const names = element.dataset.names.toLowerCase();
    element.hidden = !words.every((word) => names.includes(word));
  }
  for (const box of document.querySelectorAll("details, tbody, .card")) {
    if (box.querySelector("[data-names]")) {
      box.hidden = !box.querySelector("[data-names]:not([hidden])");
    }
  }
  for (const [fold, wasOpen] of folds) fold.open = wasOpen;
  for (const section of words.length ? document.querySelectorAll("section") : []) {
    for (const more of section.querySelectorAll(".more")) more.open = true;
    const found = section.querySelectorAll(".fold:not([hidden])");
    for (const fold of [...found].slice(0, MOST_UNFOLDED)) fold.open = true;
  }
});
