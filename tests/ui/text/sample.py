SAMPLE = """\
# Supplier contract
The **supplier** may *raise* prices, ~~never~~ once a year; see `clause 4.2` and [the schedule](https://example.com/s).
Raw <b>HTML</b> and [/INST] stay. 契約 ⚠️ 👩‍💻 é

## Terms

1. Notice is due in ninety days, in writing, to the registered office.
   - by post
     - recorded
   - by hand
2. ```python
   def due(days: int = 90):  # notice
   \treturn f"{days} days from the day that the letter arrives"
   ```

- [x] Read it
- [ ] Sign it

### Prices

| Item | Price | Note |
|:--|--:|:-:|
| Steel **bolts** | 12.50 | rises with the index each January |
| 契約 | 1,200.00 | fixed |

| Clause | Party | Obligation | Deadline | Remedy |
|---|---|---|---|---|
| 4.2 | Supplier | Deliver conforming goods | 30 days | Termination |

#### Quoted
> Either party may end it.
>
> > With cause.

---
##### Five
###### Six
"""
