// On import, uPlot passes `navigator.language` to `Intl.NumberFormat`, which throws on the tag "C"
// that WebKitGTK reports under LANG=C.UTF-8. The page formats all its other numbers as English.
Object.defineProperty(navigator, "language", { value: "en" });
