-- Child rows lock parents through a foreign key beside one long transaction, so every insert reads and makes a multixact.
INSERT INTO line (account) SELECT 1 + floor(random() * 40000) FROM generate_series(1, 500);
